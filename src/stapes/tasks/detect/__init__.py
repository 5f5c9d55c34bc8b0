"""Finding faults with healthy sound as the only teacher."""
