"""What the admin's commands find out and do. Nothing here prints."""
