"""First estimates on which a fit rests: the noise, the expected counts and the flip rates."""
