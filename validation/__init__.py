"""Long seeded simulations of error rates, power and widths, through the public interface."""
