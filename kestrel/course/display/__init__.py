"""What a notebook shows: diagrams, charts, listings, steppers and sliders."""
