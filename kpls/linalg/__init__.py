"""Matrix decompositions, and the Krylov recursion of PLS."""
