"""The only benchmark loop: workers, schedule and stopping."""
