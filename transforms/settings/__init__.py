"""What the user says about a job."""
