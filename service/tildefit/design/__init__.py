"""Terms and columns become a frozen plan, and the plan makes matrices for old and new rows."""
