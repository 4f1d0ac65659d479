"""Follow a table's raw columns through a producer's preprocessing, to an encoder and a chain.

A reader starts with one `Feature` for each raw column, and passes them through the functions in `features`, as the
producer passes its data through its transformers. `assembling` then builds what gives the features that came out.
"""
