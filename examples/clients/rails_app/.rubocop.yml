AllCops:
  NewCops: enable
  SuggestExtensions: false
  Exclude:
    - db/schema.rb
