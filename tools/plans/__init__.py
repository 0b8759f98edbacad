"""Teaching plans, worked out from the times of the days and from what each day needs."""
