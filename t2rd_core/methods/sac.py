"""The control: SAC with whatever the preset gives every method, and no loss of its own.

Under the papers' protocol it gets no augmentation at all, not even the shift.
"""

from t2rd_core.learning.method import Method

METHOD = Method
