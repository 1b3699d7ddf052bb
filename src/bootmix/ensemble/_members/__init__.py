"""What every ensemble needs to fit its members: resamples, metadata, threads and units."""
