if(CONVENE_SANITIZE)
  return()
endif()

function(convene_model name)
  add_test(NAME Model.${name} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check ${ARGN}
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
endfunction()

# Each model's first lines give its sizes. There is one death or endless stop unless FAULTS says otherwise.
convene_model(AGroupRingsEveryWaiter group.pml FAULTS=0 RECOVERERS=0 ROUNDS=1 ADDERS=1)
convene_model(AGroupCountsEachLossOnce group.pml)
convene_model(AGroupCountsNestedTasksThatFail group.pml RECOVERERS=0 NESTED=1 FAILS=1)
convene_model(AClearMisleadsNoWaiter group.pml FAULTS=0 RECOVERERS=0 ROUNDS=1 FAILS=1 CLEARERS=1)
convene_model(ACondRingsEveryWaiter line.pml FAULTS=0 BROADCASTS=1)
convene_model(ALineStaysLinked line.pml WAITERS=3 PLACED=3 TIMEOUTS=2 CALLS=2)
convene_model(NoSignalIsLostOrDoubled line.pml WAITERS=3 PLACED=2 TIMEOUTS=0 CALLS=2)
convene_model(AFencedLockRingsEverySleeper lock.pml FAULTS=0 LOCKERS=3)
convene_model(ALockRollsBackAndATickMendsAMissedRing lock.pml UNFENCED=1 RESERVING=1 RECOVERERS=1)
convene_model(AnOpenObjectNeverExpires lifetime.pml FAULTS=0)
