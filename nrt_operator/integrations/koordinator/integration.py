"""`--koordinator`."""

from nrt_operator.accounting.inputs import Inputs
from nrt_operator.accounting.ledger import Ledger
from nrt_operator.integrations.koordinator.draft import Survey, for_koordinator, survey_node
from nrt_operator.integrations.koordinator.tier_accounts import batch_entries
from nrt_operator.integrations.seam import Integration
from nrt_operator.model.schema import Json
from nrt_operator.model.topology import Topology


class Koordinator(Integration):
    _surveyed: tuple[Inputs, Survey] | None = None

    def extend(self, inputs: Inputs, ledger: Ledger, live: Json | None, draft: Topology) -> Topology:
        if self._surveyed is None or self._surveyed[0] is not inputs:
            self._surveyed = inputs, survey_node(inputs, ledger, self.host.settings.excluded_resources)
        survey = self._surveyed[1]
        batch, skipped = batch_entries(inputs, live)
        self.host.report([*survey.skipped, *skipped])
        return for_koordinator(draft, survey, batch)
