"""Seeded hard systems with exact solutions, on which Rowband is judged beside LAPACK's ?gesv."""
