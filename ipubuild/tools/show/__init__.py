"""`ipubuild show`: what each layer made, as text. It is kept out of `ir/`, so that editing it rebuilds nothing."""
