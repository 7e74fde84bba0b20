"""Sum-of-squares regression and its certificates, after Klivans, Kothari and Meka (2018)."""
