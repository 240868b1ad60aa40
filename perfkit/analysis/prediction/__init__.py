"""What will happen on more ranks? Forecasts from the models, and advice."""
