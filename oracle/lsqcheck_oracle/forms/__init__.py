"""The other forms of least squares, each reduced to ordinary problems or to sign conditions."""
