"""How good a generated data set is: how like the real one (compare), and how safe to hand out (audit)."""
