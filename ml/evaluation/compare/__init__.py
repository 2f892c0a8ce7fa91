"""The fidelity and utility of one data set against another, each score beside what sampling noise alone gives."""
