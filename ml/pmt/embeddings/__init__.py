"""Section 5.2 of the paper: what the spatial embedding says about a city. No torch here, so pages may call it."""
