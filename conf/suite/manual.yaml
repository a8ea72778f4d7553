# Cases that a long manual decides: stepsweep suite=manual [suite.manual=PATH suite.cases=FILE]
factory: manual

manual: null  # Markdown, HTML, PDF, JSON sections, ICD-10-CM XML or a folder of them; null generates one
cases: null  # CSV, JSON Lines or Parquet
columns:  # null finds these names, or those of TAM's two layouts
  id: null
  input: null
  answer: null
  sections: null  # the ids of the sections that a case needs, in order; optional
answer_type: null  # number, label or codes; null where the answers leave no doubt
question: null  # what to work out for each case; TAM's layouts have their own

hops: null  # the lengths, in sections needed; null is [1, 2, 4, 8, 16], or all of your cases
samples: null  # cases of each length; null is 20, or all of your cases
seed: 434  # of the generated manual and its cases
sections: 240  # the size of the generated manual, from 100 to 5000

top_k: 8  # results of one search
max_steps: null  # model calls for one case; null is 30 for agentic_rag, 60 for react and ledger, 120 for harness
