"""The statistical shape model, how it is learned, and the one fitter."""
