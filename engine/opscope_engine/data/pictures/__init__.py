"""Picture files, and the arrays that inputs take of them."""
