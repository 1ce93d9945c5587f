"""A hook for the LiteLLM proxy, which doses each request for the model that will serve it.

    litellm_settings:
      callbacks: memdose.litellm_hook.hook

`MEMDOSE_PACK` names the pack, `MEMDOSE_DOSE` a dose in place of its prescriptions, and
`MEMDOSE_RECORD` a library to record runs in.
"""

import asyncio
import logging
import os
from pathlib import Path
from typing import Any

from litellm.integrations.custom_logger import CustomLogger

from memdose.integrations.recording import Conversations, record
from memdose_dosing.dose import Dose
from memdose_dosing.errors import InputError
from memdose_dosing.inject import remove_guidelines
from memdose_dosing.scope import prescription_for
from memdose_dosing.serving import ConversationPacks, PackFile, conversation, dose_request

__all__ = ["hook"]

log = logging.getLogger("memdose")

_CONVERSATIONS = ("acompletion", "anthropic_messages", "aresponses")


class _Hook(CustomLogger):  # type: ignore[misc]
    def __init__(self, pack: str | None, library: str | None, dose: str | None) -> None:
        super().__init__()
        self._pack = PackFile(Path(pack).expanduser()) if pack else None
        self._library = Path(library) if library else None
        self._dose = Dose.parse(dose).name if dose else None
        self._pins = ConversationPacks()
        self._conversations = Conversations()
        self._warned_of_checks = False
        if not pack and not library:
            log.warning("memdose: the hook does nothing. Set MEMDOSE_PACK or MEMDOSE_RECORD.")

    async def async_pre_call_deployment_hook(
        self, kwargs: dict[str, Any], call_type: Any
    ) -> dict[str, Any] | None:
        """Runs after routing, so an alias or a fallback gets the dose of the real model."""
        if not self._pack or getattr(call_type, "value", None) not in _CONVERSATIONS:
            return None
        try:
            return kwargs | await asyncio.to_thread(self._dosed, self._pack, kwargs)
        except Exception as failure:  # noqa: BLE001 (no fault of ours may fail the request)
            log.error("memdose: a request went through undosed: %s", _explain(failure))
            return None

    def _dosed(self, source: PackFile, request: dict[str, Any]) -> dict[str, Any]:
        metadata = request.get("litellm_metadata") or request.get("metadata") or {}
        if "model_group" not in metadata:
            return {}  # not a client's request, but the proxy's own, such as a health check
        pack = self._pins.pack_for(conversation(request), source.current)
        served_by = metadata.get("deployment") or request["model"]
        names = (served_by, metadata["model_group"])
        model = next((n for n in names if prescription_for(pack.prescriptions, n)), served_by)
        if not self._warned_of_checks and pack.resolve(model, self._dose).checked:
            self._warned_of_checks = True
            log.warning("memdose: a proxy runs no tools, so checks need pack.check in the agent.")
        return dose_request(pack, request, model, served_by, self._dose)

    async def async_log_success_event(
        self, kwargs: dict[str, Any], response_obj: Any, start_time: Any, end_time: Any
    ) -> None:
        """Runs after the client has its reply, with a streamed one put together."""
        if not self._library or kwargs.get("call_type") not in _CONVERSATIONS:
            return
        try:
            run = self._plain_run(kwargs)
            if run:
                await asyncio.to_thread(record, self._library, run, "litellm proxy")
        except Exception as failure:  # noqa: BLE001 (likewise)
            log.error("memdose: a run was not recorded: %s", _explain(failure))

    def _plain_run(self, call: dict[str, Any]) -> dict[str, Any] | None:
        logged = call["standard_logging_object"]
        if not logged.get("model_group"):
            return None
        messages, response = logged["messages"], logged["response"]
        if "redacted-by-litellm" in str(messages)[:100]:
            raise InputError("the proxy hides messages from hooks (turn_off_message_logging).")
        if isinstance(messages, str):
            messages = [{"role": "user", "content": messages}]
        body = (call["litellm_params"].get("proxy_server_request") or {}).get("body") or {}
        prompt = body.get("system") or body.get("instructions")  # where it is no message
        if prompt and messages[0].get("role") != "system":
            messages = [{"role": "system", "content": prompt}, *messages]
        messages = remove_guidelines(messages)
        reply = response.get("output") or [response["choices"][0]["message"]]
        return {
            "run_id": self._conversations.run_id(messages, reply),
            "model": logged["model"],
            "messages": [*messages, *reply],
        }


def _explain(failure: Exception) -> str:
    return str(failure) if isinstance(failure, InputError) else repr(failure)


hook = _Hook(*map(os.environ.get, ("MEMDOSE_PACK", "MEMDOSE_RECORD", "MEMDOSE_DOSE")))
