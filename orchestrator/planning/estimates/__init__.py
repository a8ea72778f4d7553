"""What the rest of a grid will take: tokens, money and time. Nothing is sent."""
