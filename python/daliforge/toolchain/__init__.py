"""Find or provision compilers."""
