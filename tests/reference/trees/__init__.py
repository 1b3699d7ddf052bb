"""Decision trees and the resamples that they are grown on, from their definitions."""
