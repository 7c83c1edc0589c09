"""Tables that arrive as text: their layout, and what each column's cells mean."""
