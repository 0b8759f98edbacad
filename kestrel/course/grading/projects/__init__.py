"""Mark the five projects: a bench on secret seeds, and a mark sheet for the rest."""
