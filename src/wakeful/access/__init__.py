"""Who may use the server, and what they have changed. It needs the extra `server`."""

from wakeful.access.accounts import Accounts, ApiToken
from wakeful.access.audit import AuditEntry, AuditLog
from wakeful.access.users import Role, User

__all__ = ["Accounts", "ApiToken", "AuditEntry", "AuditLog", "Role", "User"]
