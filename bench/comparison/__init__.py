"""bench/compare: Weft beside MPI and Gloo."""
