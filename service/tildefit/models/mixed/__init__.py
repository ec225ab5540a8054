"""Models with random effects.

The effects are b = Λu with u standard normal, so their covariance is ΛΛ'. Given the rows' weights W, the
precision of u is M = I + Λ'Z'WZΛ (Bates, Mächler, Bolker and Walker 2015). A change of covariance is always
written Λ D Λ', so that slopes and information in D have no units.
"""
