"""What several drop-ins have in common. It imports none of them."""
