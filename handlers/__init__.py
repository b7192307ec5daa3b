"""Operations: they decide what to append, and answer from the projections."""
