"""What tenants store: descriptions in a database, and contents in a folder or a bucket."""
