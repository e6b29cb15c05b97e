"""Find a real camera from a printed sheet, and compare it with the trained one."""
