"""Writing nets by hand: `Net`, `ModelHelper`, and all that is behind `brew` and `optimizer`."""
