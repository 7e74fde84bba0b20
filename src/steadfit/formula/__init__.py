"""From text to terms, expressions and an encoding."""
