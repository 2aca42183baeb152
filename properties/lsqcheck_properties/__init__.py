"""Problems, the rules that judge answers to them, and shrinking. No input or output."""
