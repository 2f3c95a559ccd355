"""Who may use the server, and what they have changed. It needs the extra `server`."""

from wakeful.access.accounts import Accounts, ApiToken, Role, User
from wakeful.access.audit import AuditEntry, AuditLog

__all__ = ["Accounts", "ApiToken", "AuditEntry", "AuditLog", "Role", "User"]
