"""Regular expression fragments that match English month and weekday names, in lower case."""

MONTH_PATTERN = (
    "(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?|oct(?:ober)?"
    "|nov(?:ember)?|dec(?:ember)?)"
)
WEEKDAY_PATTERN = "(?:monday|tues(?:day)?|wed(?:s|nesday)?|thur(?:s|sday)?|fri(?:day)?|saturday|sunday)"
