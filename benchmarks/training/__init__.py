"""What training costs, also beside other libraries."""
