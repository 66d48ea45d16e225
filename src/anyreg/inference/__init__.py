"""From sums to intervals, for every product. Float64 arrays in and out."""
