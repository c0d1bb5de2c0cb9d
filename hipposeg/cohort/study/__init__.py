"""What the study adds to the table: its participants and its norms."""
