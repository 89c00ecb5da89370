"""Day period names (such as AM and PM) in WhatsApp's languages, from Unicode CLDR."""

_PERIOD_WORDS_BY_START_HOUR = {
    0: """
        vm dieoggend dienag pd emëngjesit eparadites enatës ص فجرًا فيالمساء ليلاً am sübh səhər gecə ভোর সকাল
        сутринта matinada matí 上午 早上 凌晨 清晨 ujutro dop r ommorgenen omformiddagen omnatten ’sochtends
        ’snachts inthemorning hommikul ngumaga madaling-araw ap aamulla aamup matin dumat morgens vorm πμ πρωί સવારે
        בוקר לפנותבוקר सुबह de reggel hajnal pagi rn dimattina dinotte 午前 朝 ಬೆಳಗ್ಗೆ таңғы 오전 아침 priekšp
        norīta priešpiet rytas naktis претпл наутро претпладне ноќе pg പുലർച്ചെ രാവിലെ पहाट सकाळ morg form natt قظ
        بامداد صبح نیمه‌شب rano przedpołudniem damanhã damadrugada ਸਵੇਰੇ dimineața утра ујутру ráno dopol zjut
        delamadrugada delamañana alfajiri asubuhi fm påmorg påförm pånatten அதிகாலை காலை ఉదయం ในตอนเช้า öö sabah
        öğledenönce дп ранку ночі to ertalab sa sáng ጥዋት በሌሊት
    """,
    9: """
        наобяд siang kunduzi 中午 mittags noon
    """,
    12: """
        nm diemiddag dieaand md epasdites embrëmjes م ظهرًا بعدالظهر مساءً pm gündüz axşamüstü axşam দুপুর বিকাল
        সন্ধ্যা следобед вечерта migdia tarda vespre nit 下午 晚上 popodne navečer odp več omeftermiddagen omaftenen
        ’smiddags ’savonds intheafternoon intheevening pärastlõunal õhtul nghapon nggabi ip iltap illalla après-midi
        soir dusoir nachm abends μμ μεσημ απόγ બપોરે સાંજે צהריים אחרהצהריים ערב दोपहर शाम du este sore in
        dipomeriggio disera 午後 昼 夕方 夜 ಮಧ್ಯಾಹ್ನ ಸಂಜೆ түстенкейінгі кешкі 오후 저녁 pēcp pēcpusd vakarā popiet
        popietė vakaras попл попладне навечер ptg tengahhari petang ഉച്ചയ്ക്ക് ഉച്ചതിരിഞ്ഞ് വൈകുന്നേരം സന്ധ്യ दुपार
        संध्याकाळ etterm kveld بظ ظهر عصر شب popołudniu wieczorem datarde ਦੁਪਹਿਰੇ ਸ਼ਾਮੀਂ după-amiaza seara дня
        вечера поподне увече popol večer pop zveč delatarde mchana jioni em påefterm påkvällen மதியம் பிற்பகல் மாலை
        அந்திமாலை మధ్యాహ్నం సాయంత్రం ในตอนบ่าย บ่าย ในตอนเย็น ค่ำ ös öğledensonra akşamüstü akşam пп вечора دوپہر
        سہپہر شام tk kechqurun ch chiều tối ከሰዓት በምሽት
    """,
    18: """
        রাত্রি презнощта noću vn öösel yöllä βράδυ રાત્રે לילה रात éjjel 夜中 ರಾತ್ರಿ түнгі 밤 naktī രാത്രി रात्र
        wnocy ਰਾਤੀਂ noaptea ночи ноћу vnoci ponoči usiku இரவு రాత్రి กลางคืน gece رات kechasi đêm atnight nachts
        malam danoite delanoche midnight mitternacht 午夜
    """,
}
"""Lowercase names without spaces or periods. Each denotes a time within 12 hours after its key."""
_START_HOURS_BY_WORD = {
    word: start_hour for start_hour, words in _PERIOD_WORDS_BY_START_HOUR.items() for word in words.split()
}


def convert_to_24_hour(hour: int, period: str) -> int | None:
    """Convert `hour` in the day `period` to the 24-hour clock. Return None if `period` is unknown."""
    if not period:
        return hour
    if (start_hour := _START_HOURS_BY_WORD.get(period)) is None:
        return None
    return hour if hour > 12 else (start_hour + (hour - start_hour) % 12) % 24
