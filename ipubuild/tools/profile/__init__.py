"""The HTML profile of a package. Python works out every figure; the scripts in `assets/` only draw them."""
