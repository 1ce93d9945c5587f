# The scenarios of `memdose demo`. They were chosen because SmolLM2-1.7B usually fails them, and
# because what it learns from each train scenario usually fixes tasks of the dev scenario below it.
train: [running-late, favorite-project, repay-meal]
dev: [answer-advert, described-project, quiet-payment]
