"""One file for each built-in method: ``online_ewc.py`` holds the ``METHOD`` named ``online-ewc``.

They import frameworks inside ``build``, so that a mistyped hyperparameter is refused at once.
"""
