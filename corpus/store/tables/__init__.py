"""Reading and writing the stored tables, with one module for each group of tables."""
