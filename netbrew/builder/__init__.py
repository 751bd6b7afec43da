"""Writing nets by hand: `Net`, `ModelHelper`, `brew`, gradients and optimisers."""
