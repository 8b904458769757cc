"""Every use of torch's private API, which may change in any release of torch.

Imports of torch's compiler are inside functions, because it takes seconds to import.
"""
