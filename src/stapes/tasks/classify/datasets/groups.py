"""Groups of labels. A grouping maps each label that it covers to its group."""

from collections.abc import Collection, Mapping

Groupings = Mapping[str, Mapping[str, str]]

# ESC-50's classes in the order of their `target`, ten to a group.
_ESC50 = {
    "animals": "dog rooster pig cow frog cat hen insects sheep crow",
    "nature": "rain sea_waves crackling_fire crickets chirping_birds water_drops wind pouring_water "
    "toilet_flush thunderstorm",
    "human": "crying_baby sneezing clapping breathing coughing footsteps laughing brushing_teeth snoring "
    "drinking_sipping",
    "domestic": "door_wood_knock mouse_click keyboard_typing door_wood_creaks can_opening washing_machine "
    "vacuum_cleaner clock_alarm clock_tick glass_breaking",
    "urban": "helicopter chainsaw siren car_horn engine train church_bells airplane fireworks hand_saw",
}
# This project's own split of 22 of those classes. It is model-labelled.
_POLLUTION = {
    "related": "helicopter chainsaw siren car_horn engine train airplane fireworks crackling_fire",
    "unrelated": "dog cat crow insects rain sea_waves crickets chirping_birds wind thunderstorm footsteps "
    "laughing church_bells",
}


def esc50_groupings(labels: Collection[str]) -> Groupings:
    """The five groups and the pollution split, if every label is one of ESC-50's."""
    groupings = {
        name: {
            label: group for group, members in table.items() for label in members.split() if label in labels
        }
        for name, table in (("group", _ESC50), ("pollution", _POLLUTION))
    }
    if len(groupings["group"]) < len(labels):
        return {}
    return {name: grouping for name, grouping in groupings.items() if grouping}
